"""The scikit-learn estimators."""

from kernevo.estimators.cross_validation import cross_val_decision
from kernevo.estimators.evolved import EvolvedSVC, EvolvedSVR
from kernevo.estimators.given import KernelSVC, KernelSVR

__all__ = ["EvolvedSVC", "EvolvedSVR", "KernelSVC", "KernelSVR", "cross_val_decision"]
