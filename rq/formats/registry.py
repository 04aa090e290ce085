"""Every layout, in the order in which they are tried: the most particular first."""

from rq.formats.areal import AREAL
from rq.formats.art import ART
from rq.formats.atropos import ATROPOS
from rq.formats.exported import EXPORTED
from rq.formats.generic import GENERIC, RL_LOGGING_BOARD
from rq.formats.memgen import MEMGEN, MEMGEN_LOG
from rq.formats.nemo import NEMO_GYM, NEMO_RL, NEMO_RL_EVAL
from rq.formats.roll import ROLL
from rq.formats.skyrl import SKYRL
from rq.formats.slime import MILES_SIDECAR, SLIME
from rq.formats.trinity import TRINITY
from rq.formats.trl import MS_SWIFT, TRL
from rq.formats.trlx import TRLX
from rq.formats.verifiers import TRACES, VERIFIERS
from rq.formats.verl import ABSOLUTE_ZERO, ABSOLUTE_ZERO_EVAL, VERL
from rq.formats.wandb import WANDB

LAYOUTS = {
    layout.name: layout
    for layout in (
        *(MEMGEN_LOG, SLIME, EXPORTED, ABSOLUTE_ZERO, VERL, ABSOLUTE_ZERO_EVAL, TRINITY, TRLX, WANDB),
        *(MS_SWIFT, ROLL, ATROPOS, NEMO_GYM, NEMO_RL, NEMO_RL_EVAL, AREAL, SKYRL, MILES_SIDECAR, ART),
        *(VERIFIERS, TRACES, MEMGEN, TRL, RL_LOGGING_BOARD, GENERIC),
    )
}
