"""The base kernels for text, molecules and sequences. Each is on one named column, through a feature map."""

from dataclasses import dataclass
from typing import ClassVar

from kernevo.errors import InputError
from kernevo.kernels import expression as ex
from kernevo.kernels.atoms import Atom, Matern, ParameterError, matern
from kernevo.kernels.expression import Expression
from kernevo.kernels.inputs import Input
from kernevo.kernels.parameters import parameter
from kernevo.kernels.string_inputs import StringFeatures, TextVectors
from kernevo.strings.encoders import DEFAULT_ENCODER
from kernevo.strings.feature_map import FeatureMap
from kernevo.strings.molecules import AtomPairCounts, DescriptorValues, MorganCounts
from kernevo.strings.sequences import LONGEST_KMER, MOST_GAPS, BlosumResidues, Kmers, Residues
from kernevo.strings.text import CharacterRuns, WordRuns

_LONGEST_WORD_RUN = 4
_LONGEST_CHARACTER_RUN = 8
_LARGEST_RADIUS = 6


@dataclass(frozen=True, eq=False, repr=False)
class StringAtom(Atom):
    """A base kernel on the features of one column's cells.

    Attributes
    ----------
    subject : str
        What it compares, as in "the words of <columns>".
    ranges : mapping
        The least and the greatest value of each parameter that is a whole number.
    """

    _views: ClassVar[tuple[str, ...]] = ()
    subject: ClassVar[str]
    ranges: ClassVar[dict[str, tuple[int, int]]] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.columns) != 1:
            raise InputError(f"{self.name} is on one column, which it must name, as in {self.name}(my_column)")
        if self.scales or (self.metric and not self.feature_map.is_dense):
            raise ParameterError.of("scales" if self.scales else "metric", f"cannot be set in {self.name}")
        for name, (least, most) in self.ranges.items():
            value = getattr(self, name)
            if value not in range(least, most + 1):
                raise ParameterError.of(name, f"must be a whole number from {least} to {most}, not {value:g}")
            object.__setattr__(self, name, int(value))

    @property
    def feature_map(self) -> FeatureMap:
        raise NotImplementedError

    @property
    def source(self) -> Input:
        return StringFeatures(self.columns, self.feature_map)

    def _row_latex(self, row: str) -> str:
        return super()._row_latex(row) if self.view != "idf" else rf"\mathrm{{idf}}\,{super()._row_latex(row)}"


@dataclass(frozen=True, eq=False, repr=False)
class SimilarityAtom(StringAtom):
    """A similarity s from 0 to 1. With a `gamma` above 0 the kernel is exp(−gamma·(1 − s)), and otherwise s itself."""

    #: LaTeX for s.
    symbol: ClassVar[str]

    def _sharpened(self, similarity: Expression, gamma: float) -> Expression:
        return similarity if gamma == 0 else (gamma * (similarity - 1.0)).apply("exp")

    def _cosine(self) -> Expression:
        return ex.dot(self.space)

    def _tanimoto(self) -> Expression:
        return ex.dot(self.space) / (ex.squared_distance(self.space) + ex.dot(self.space))

    @property
    def notation(self) -> str:  # type: ignore[override]
        similarity = f"{self.symbol}(<x>, <z>)"
        return rf"\exp(-<gamma> (1 - {similarity}))" if self.parameters["gamma"] else similarity


@dataclass(frozen=True, eq=False, repr=False)
class Words(SimilarityAtom):
    """The cosine of the counts of runs of 1 to n words"""

    name = "words"
    symbol = r"\mathrm{words}_{<n>}"
    meaning = "they have the same words in <columns>"
    _views = ("idf",)
    ranges: ClassVar = {"n": (1, _LONGEST_WORD_RUN)}

    n: int = 2
    gamma: float = parameter(0.0)

    @property
    def feature_map(self) -> FeatureMap:
        return WordRuns(self.n)

    @property
    def subject(self) -> str:  # type: ignore[override]
        return "the words of <columns>" if self.n > 1 else "the single words of <columns>"

    def _expression(self) -> Expression:
        return self._sharpened(self._cosine(), self.gamma)


@dataclass(frozen=True, eq=False, repr=False)
class Chars(SimilarityAtom):
    """The cosine of the counts of runs of n − 2 to n characters"""

    name = "chars"
    symbol = r"\mathrm{chars}_{<n>}"
    meaning = "they have the same runs of up to <n> characters in <columns>, however the words are spelled or spaced"
    subject = "the wording of <columns>, in runs of up to <n> characters"
    _views = ("idf",)
    ranges: ClassVar = {"n": (1, _LONGEST_CHARACTER_RUN)}

    n: int = 4
    gamma: float = parameter(0.0)

    @property
    def feature_map(self) -> FeatureMap:
        return CharacterRuns(self.n)

    def _expression(self) -> Expression:
        return self._sharpened(self._cosine(), self.gamma)


@dataclass(frozen=True, eq=False, repr=False)
class Embedding(SimilarityAtom):
    """The cosine of a pretrained encoder's vectors"""

    name = "embedding"
    symbol = r"\mathrm{embedding}"
    meaning = "their texts in <columns> mean much the same, in whatever words"
    subject = "the meaning of <columns>"

    gamma: float = parameter(1.0)

    @property
    def feature_map(self) -> FeatureMap:
        return DEFAULT_ENCODER

    @property
    def source(self) -> Input:
        return TextVectors(self.columns)

    def _expression(self) -> Expression:
        return self._sharpened(self._cosine(), self.gamma)


@dataclass(frozen=True, eq=False, repr=False)
class Morgan(SimilarityAtom):
    """Tanimoto's Σ min / Σ max of the counts of each atom's surroundings, up to a radius in bonds"""

    name = "morgan"
    symbol = r"\mathrm{morgan}_{<radius>}"
    meaning = "the molecules in <columns> have the same fragments"
    subject = "the fragments of <columns>"
    ranges: ClassVar = {"radius": (0, _LARGEST_RADIUS)}

    radius: int = 2
    gamma: float = parameter(0.0)

    @property
    def feature_map(self) -> FeatureMap:
        return MorganCounts(self.radius)

    def _expression(self) -> Expression:
        return self._sharpened(self._tanimoto(), self.gamma)


@dataclass(frozen=True, eq=False, repr=False)
class Pharmacophore(Morgan):
    """As `Morgan`, with each atom known only by its role: donor, acceptor, aromatic, halogen, basic or acidic"""

    name = "pharmacophore"
    symbol = r"\mathrm{pharmacophore}_{<radius>}"
    meaning = "the molecules in <columns> have donors, acceptors, charges and rings in the same arrangement"
    subject = "the arrangement of donors, acceptors, charges and rings in <columns>"

    @property
    def feature_map(self) -> FeatureMap:
        return MorganCounts(self.radius, by_role=True)


@dataclass(frozen=True, eq=False, repr=False)
class AtomPairs(SimilarityAtom):
    """Tanimoto's Σ min / Σ max of the counts of pairs of atoms at each distance"""

    name = "atom_pairs"
    symbol = r"\mathrm{pairs}"
    meaning = "the molecules in <columns> have the same atoms at the same distances, and so a like shape"
    subject = "the distances between the atoms of <columns>"

    gamma: float = parameter(0.0)

    @property
    def feature_map(self) -> FeatureMap:
        return AtomPairCounts()

    def _expression(self) -> Expression:
        return self._sharpened(self._tanimoto(), self.gamma)


@dataclass(frozen=True, eq=False, repr=False)
class Descriptors(StringAtom):
    """The Matérn kernel on a molecule's descriptors, which are always scaled by the training rows"""

    name = "descriptors"
    notation = Matern.notation.replace("<x>", r"\mathrm{d}(<x>)").replace("<z>", r"\mathrm{d}(<z>)")
    meaning = "the molecules in <columns> are close in size, polarity, charge, rings and functional groups"
    subject = "the size, polarity and functional groups of <columns>"
    _views = ("standard", "rank")

    gamma: float = parameter(1.0)

    @property
    def feature_map(self) -> FeatureMap:
        return DescriptorValues()

    @property
    def space(self) -> Input:
        return self._under(self.view or "standard")

    def _expression(self) -> Expression:
        return matern(self.space, self.gamma)


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum(SimilarityAtom):
    """The cosine of the counts of k-mers, which may skip letters, and on 2 strands equal their reverse complements"""

    name = "spectrum"
    symbol = r"\mathrm{spectrum}_{<k>, <gaps>}"
    meaning = "the sequences in <columns> have the same motifs of <k> letters, anywhere"
    subject = "the motifs of <k> letters in <columns>"
    ranges: ClassVar = {"k": (1, LONGEST_KMER), "gaps": (0, MOST_GAPS), "strands": (1, 2)}

    k: int = 3
    gaps: int = 0
    strands: int = 1
    gamma: float = parameter(0.0)

    @property
    def feature_map(self) -> FeatureMap:
        return Kmers(self.k, self.gaps, both_strands=self.strands == 2)

    def _expression(self) -> Expression:
        return self._sharpened(self._cosine(), self.gamma)


@dataclass(frozen=True, eq=False, repr=False)
class GroupSpectrum(SimilarityAtom):
    """As `Spectrum`, with amino acids that are alike as one letter"""

    name = "group_spectrum"
    symbol = r"\mathrm{groups}_{<k>, <gaps>}"
    meaning = "the proteins in <columns> have the same motifs of <k> kinds of amino acid, anywhere"
    subject = "the motifs of <k> kinds of amino acid in <columns>"
    ranges: ClassVar = {"k": (1, LONGEST_KMER), "gaps": (0, MOST_GAPS)}

    k: int = 3
    gaps: int = 0
    gamma: float = parameter(0.0)

    @property
    def feature_map(self) -> FeatureMap:
        return Kmers(self.k, self.gaps, by_group=True)

    def _expression(self) -> Expression:
        return self._sharpened(self._cosine(), self.gamma)


@dataclass(frozen=True, eq=False, repr=False)
class Positions(StringAtom):
    """exp(−gamma · the number of positions at which two sequences differ)"""

    name = "positions"
    notation = r"\exp(-<gamma> \, \mathrm{hamming}(<x>, <z>))"
    meaning = "the sequences in <columns> have the same letters at the same positions"
    subject = "the letter at each position of <columns>"

    gamma: float = parameter(0.1)

    @property
    def feature_map(self) -> FeatureMap:
        return Residues()

    def _expression(self) -> Expression:
        return (-self.gamma * ex.squared_distance(self.space)).apply("exp")


@dataclass(frozen=True, eq=False, repr=False)
class Blosum(Positions):
    """exp(−gamma · Σ over positions of B(a, a) + B(b, b) − 2·B(a, b)), where B is BLOSUM62"""

    name = "blosum"
    notation = r"\exp(-<gamma> \, \mathrm{blosum}(<x>, <z>))"
    meaning = "the proteins in <columns> have similar amino acids at the same positions"
    subject = "the kind of amino acid at each position of <columns>"

    gamma: float = parameter(0.01)

    @property
    def feature_map(self) -> FeatureMap:
        return BlosumResidues()
