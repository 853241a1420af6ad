"""A formula term by term: what each one adds to the fitted function, and what that is in words."""
