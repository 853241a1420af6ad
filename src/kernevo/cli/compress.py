"""kernevo compress: a saved model as a small one, with no training row."""

from argparse import Namespace

from kernevo.analysis.captions import STILL_REVEALED, compression_text
from kernevo.analysis.compression.distilling import compressed
from kernevo.cli.output import check_outputs, show, show_json
from kernevo.model import read_model, write_model
from kernevo.output.file_kinds import MODEL


def run(options: Namespace) -> None:
    check_outputs([(options.out, MODEL)], [options.model])
    small = compressed(read_model(options.model), options.centres)
    write_model(small, options.out)
    assert small.compression
    if options.json:
        facts = {"model": options.out, "centres": len(small.expansion.support)}
        facts |= {"support_vectors": small.compression.support_vectors, "moved": vars(small.compression.movement)}
        show_json(facts | options.said)
    else:
        show(compression_text(small), STILL_REVEALED, f"Saved {options.out}. Check it with kernevo evaluate.")
