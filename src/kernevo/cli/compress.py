"""kernevo compress: a saved model as a small one, with no training row."""

from argparse import Namespace

from kernevo.cli.output import check_outputs, show, show_json
from kernevo.model import load
from kernevo.model.captions import STILL_REVEALED, compression_text
from kernevo.output.file_kinds import MODEL


def run(options: Namespace) -> None:
    check_outputs([(options.out, MODEL)], [options.model])
    small = load(options.model).compress_quietly(options.centres)
    small.save(options.out)
    assert small.compression
    if options.json:
        facts = {"model": options.out, "centres": len(small.expansion.support)}
        facts |= {"support_vectors": small.compression.support_vectors, "moved": vars(small.compression.movement)}
        show_json(facts | options.said)
    else:
        show(compression_text(small), STILL_REVEALED, f"Saved {options.out}. Check it with kernevo evaluate.")
