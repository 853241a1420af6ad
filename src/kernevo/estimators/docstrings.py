"""The parts of the estimators' docstrings that a classifier and a regressor share."""

from inspect import cleandoc
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_PARAMETERS = """\
method : str or Strategy, default="auto"
    "auto", "gp", "gk", "ga", "grid", "random", or one of `kernevo.strategies` with settings of your own.
scoring : str or callable, optional
    The fitness: a scikit-learn scorer's name, "g_mean", or a function of (estimator, X, y) or (y_true, y_pred).
    Greater is better. The default is the method's own: in "auto", the log loss or the squared error.
kernel : str or Kernel, optional
    Fit this formula, such as "rbf(longitude, latitude) + periodic(date, period=7)", and search for no other.
tune_kernel : bool, default=False
    With `kernel`: keep its structure, and tune its numbers and the weights of its terms.
C : float, optional
    Fixes C for every candidate. By default it is searched.
seed_kernels : list of str or Kernel, optional
    Formulas for the first generation. They breed in "auto" and "gp", and only compete in the other methods.
max_evaluations : int, optional
    How many candidates to evaluate, repeats and rejected ones included.
time_limit : float, optional
    Seconds for the whole of `fit`, apart from compiling. Given only this, "auto" uses the time.
cv : int, splitter or iterable of index pairs, optional
    The folds in which candidates are evaluated. The default is the method's own: five in "auto".
ensemble_size : int, optional
    The most kernels in the blend that predicts. The default is 5 for "auto" and "random", else 1.
column_types : mapping, optional
    "number", "category", "date", "identifier", "text", "smiles" or "sequence", for any columns whose type is not to be
    inferred. Such a column is learned from as that, and is never taken for an entity or a leak.
n_jobs : int, optional
    Threads. None honours the processor affinity and OMP_NUM_THREADS, and -1 is all cores.
memory_limit : float or str, optional
    The memory for Gram rows, in bytes or such as "4GB". The default is a safe share of what is free.
random_state : int, Generator or RandomState, optional
    Without a time limit, one seed gives one result, whatever the threads, memory or cluster.
checkpoint : str or path, optional
    A file that the search saves to and resumes from. The budget may change between runs, and nothing else.
client : distributed.Client or str, optional
    A Dask client, or its scheduler's address, on whose workers candidates are evaluated.
verbose : int, default=0
    1 shows live progress.
keep_outliers : bool, default=False
    Learn from outlying targets, cells and weights as they are.
time_column : str, int or False, optional
    The name or position of a column of dates or numbers that tells each row's time. Candidates are then validated
    on later rows than they learn from, and "auto" and "random" search for trend and seasons in it. By default it is
    recognised, where the rows come in its order and the target follows it.
    False says that the rows are exchangeable, and so does a splitter in `cv`.
text_encoder : str, path or False, optional
    The pretrained encoder by which text is compared in meaning: a model's name on huggingface.co, or a folder. By
    default it is a small English one, if the extra "text" is installed. False uses none."""

_ATTRIBUTES = """\
kernel_ : Kernel
    The formula to read. In "auto" and "random" it is a sum of named terms and a remainder, and in the other methods
    the best candidate. It is fitted, and takes raw rows.
terms_ : list of TermSummary
    That kernel's terms, the largest first and any remainder last, each with its share and its sentence. There are none
    if nothing was found that does better than a constant.
C_ : float
    That kernel's C.
ensemble_ : list of (kernel, C, weight)
    The blend that predicts.
best_score_ : float
    That kernel's search score. It is optimistic, since it chose the kernel.
best_by_size_ : list of (size, kernel, C, score)
    The best candidate with each number of base kernels.
history_ : list of dict
    Every candidate.
feature_importances_ : ndarray of shape (n_features_in_,)
    Each column's share of the credit for the output. `importances` has their error bars too.
time_column_ : str or None
    The column that tells the model the time, whether it was given or recognised.
interrupted_ : bool
    Whether Ctrl-C ended the search.
n_features_in_ : int
feature_names_in_ : ndarray of shape (n_features_in_,)
    Only if the columns have names."""

_SVM_PARAMETERS = """\
kernel : str, Kernel or callable, default="rbf"
    A formula, a kernel, a function, "precomputed", or one of scikit-learn's names. A formula may name the columns
    of a data frame.
C : float, default=1.0
degree, gamma, coef0
    As in scikit-learn, for its kernels "poly", "rbf" and "sigmoid".
tol : float, default=1e-3
max_iter : int, default=-1
cache_size : float, optional
    In MiB. It holds where there is no `memory_limit`.
memory_limit : float or str, optional
    The memory for Gram rows, in bytes or such as "4GB".
n_jobs : int, optional"""


def with_shared_docstring(estimator: Class) -> Class:
    """Fills in a class docstring's {parameters}, {attributes} and {svm_parameters}."""
    if estimator.__doc__:  # python -OO drops docstrings
        template = cleandoc(estimator.__doc__)
        estimator.__doc__ = template.format(
            parameters=_PARAMETERS, attributes=_ATTRIBUTES, svm_parameters=_SVM_PARAMETERS
        )
    return estimator
