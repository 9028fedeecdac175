"""Code that runs in a job's own interpreter: standard library only, Python 3.8 and later.

This file names the variables and files through which that code and the controller meet.
"""

import os

IMPORT_ROOT = os.path.dirname(os.path.dirname(__file__))
WARM_ENTRY = os.path.join(IMPORT_ROOT, "ddp_inrank", "starting", "program.py")
"""The frames beneath this file's are the warm server's."""

RUN_FOLDER = "DDP_REPRO_RUN"
LAUNCH_INDEX = "DDP_REPRO_LAUNCH"
NEW_RANK = "DDP_REPRO_NEW_RANK"
PACKAGES = "DDP_REPRO_PACKAGES"
WARM_TARGET = "DDP_REPRO_WARM_TARGET"
SHARED_GPU = "DDP_REPRO_SHARED_GPU"
FAKE_GPUS = "DDP_REPRO_FAKE_GPUS"
FAKE_NODE = "DDP_REPRO_FAKE_NODE"
"""The number of the node, whose fake GPUs are not those of the others."""
NOT_FAKED = "fake GPUs cannot run"
"""How an error begins that is no fault of the job's."""
MAX_STEPS = "DDP_REPRO_MAX_STEPS"
AUDIT = "DDP_REPRO_AUDIT"
IN_DETAIL = "detail"
"""The value of AUDIT where two runs are to be compared."""
SEED = "DDP_REPRO_SEED"
TRACE = "DDP_REPRO_TRACE"
"""The file in which a program that is being shrunk notes what it did."""
WATCHED = "DDP_REPRO_WATCHED"
UNREADABLE = "DDP_REPRO_UNREADABLE"
"""Set where the controller may not read the job's memory."""

READABLE_PYTHONS = range(8, 16)
"""The minor versions whose stacks the controller can read from outside."""

FABRIC_PACKAGES = ("lightning.fabric", "lightning_fabric", "lightning.lite", "lightning_lite")
TRAINER_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
LIGHTNING_PACKAGES = (*TRAINER_PACKAGES, *FABRIC_PACKAGES)

LAYER = "ddp-repro-packages"
"""The name of each folder of pinned packages."""

EVENTS = "events"
# Removed when an event is lost: a full disk still allows that.
INTACT = "intact"
HANDOVER_SOCKET = "handover"
CALL = "call"

OUTPUT = "{}.output"
THREADS = "{}.threads"
NATIVE_DUMP = "{}.dump"
EXIT_CODE = "{}.exit"
VALUE = "{}.value"
JOURNAL = "{}.journal"
ENTRIES = "{}.entries"
AUDIT_LINES = "{}.audit"
AUDIT_TALLIES = "{}.tallies"
SECRETS = "{}.secrets"
