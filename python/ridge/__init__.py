"""Ridge runs language models at the limit of the hardware, and shows how close it is."""

from ridge._errors import ContextError, DeviceError, Error, InputError, IoError, UsageError
from ridge._library import version
from ridge._meter import Card, Occupancy, Prediction, Profile, gpus, occupancy, predict, probe
from ridge._model import Info, Model, Stats
from ridge._request import ChatOptions, Message, Options
from ridge._sim import Comparison, Finding, KernelError, Run, compare, sim
from ridge._stream import Event, Reply, Stream, ToolCall

__all__ = [
    "Card",
    "ChatOptions",
    "Comparison",
    "ContextError",
    "DeviceError",
    "Error",
    "Event",
    "Finding",
    "Info",
    "InputError",
    "IoError",
    "KernelError",
    "Message",
    "Model",
    "Occupancy",
    "Options",
    "Prediction",
    "Profile",
    "Reply",
    "Run",
    "Stats",
    "Stream",
    "ToolCall",
    "UsageError",
    "compare",
    "gpus",
    "occupancy",
    "predict",
    "probe",
    "sim",
    "version",
]
