"""Every container and layout, in the order in which they are tried: the most particular first."""

from rq.formats.containers.inspect_archive import INSPECT_ARCHIVE
from rq.formats.containers.json_stream import JSON
from rq.formats.containers.memgen_log import MEMGEN_TEXT_LOG
from rq.formats.containers.parquet import ARROW, PARQUET
from rq.formats.containers.torch_file import TORCH_FILE
from rq.formats.containers.trinity_buffer import TRINITY_BUFFER
from rq.formats.frameworks.areal import AREAL
from rq.formats.frameworks.art import ART
from rq.formats.frameworks.atropos import ATROPOS
from rq.formats.frameworks.evalplus import EVALPLUS
from rq.formats.frameworks.generic import GENERIC, RL_LOGGING_BOARD
from rq.formats.frameworks.harbor import ATIF, HARBOR
from rq.formats.frameworks.ifeval import IFEVAL
from rq.formats.frameworks.inspect_ai import INSPECT
from rq.formats.frameworks.lighteval import LIGHTEVAL
from rq.formats.frameworks.lm_eval import LM_EVAL
from rq.formats.frameworks.memgen import MEMGEN, MEMGEN_LOG
from rq.formats.frameworks.mini_swe_agent import MINI_SWE_AGENT
from rq.formats.frameworks.nemo import NEMO_GYM, NEMO_RL, NEMO_RL_EVAL
from rq.formats.frameworks.openhands import OPENHANDS
from rq.formats.frameworks.rllm import RLLM
from rq.formats.frameworks.roll import ROLL
from rq.formats.frameworks.rq_export import EXPORTED
from rq.formats.frameworks.skyrl import SKYRL
from rq.formats.frameworks.slime import MILES_SIDECAR, SLIME
from rq.formats.frameworks.swe_agent import SWE_AGENT
from rq.formats.frameworks.tau import TAU2, TAU2_SIMULATION, TAU_BENCH
from rq.formats.frameworks.tinker import TINKER, TINKER_BENCHMARK
from rq.formats.frameworks.trinity import TRINITY
from rq.formats.frameworks.trl import MS_SWIFT, TRL
from rq.formats.frameworks.trlx import TRLX
from rq.formats.frameworks.verifiers import TRACES, VERIFIERS
from rq.formats.frameworks.verl import ABSOLUTE_ZERO, ABSOLUTE_ZERO_EVAL, VERL
from rq.formats.frameworks.wandb import WANDB

CONTAINERS = (TRINITY_BUFFER, PARQUET, ARROW, INSPECT_ARCHIVE, TORCH_FILE, MEMGEN_TEXT_LOG, JSON)

LAYOUTS = {
    layout.name: layout
    for layout in (
        *(MEMGEN_LOG, SLIME, EXPORTED, ABSOLUTE_ZERO, VERL, ABSOLUTE_ZERO_EVAL, TRINITY, TRLX, WANDB),
        *(MS_SWIFT, ROLL, ATROPOS, NEMO_GYM, NEMO_RL, NEMO_RL_EVAL, AREAL, SKYRL, MILES_SIDECAR, ART),
        *(INSPECT, HARBOR, ATIF, TAU_BENCH, TAU2, TAU2_SIMULATION, SWE_AGENT, MINI_SWE_AGENT, OPENHANDS),
        *(LM_EVAL, LIGHTEVAL, EVALPLUS, IFEVAL),
        *(VERIFIERS, TRACES, MEMGEN, TINKER, TINKER_BENCHMARK, RLLM, TRL, RL_LOGGING_BOARD, GENERIC),
    )
}
