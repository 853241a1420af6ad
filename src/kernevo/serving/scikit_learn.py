"""What scikit-learn's tools ask of a fitted estimator. Only they call this, so a model alone never imports them."""

from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags


def tags_of(is_classifier: bool) -> Tags:
    return Tags(
        estimator_type="classifier" if is_classifier else "regressor",
        target_tags=TargetTags(required=True),
        classifier_tags=ClassifierTags() if is_classifier else None,
        regressor_tags=None if is_classifier else RegressorTags(),
        input_tags=InputTags(sparse=True, string=True, allow_nan=True),
    )
