"""The evidence for a kernel, which is the marginal likelihood of the targets under it, and the tuner that climbs it."""
