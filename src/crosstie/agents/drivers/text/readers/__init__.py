"""Each reader finds one program's answer in its output. No I/O."""

from crosstie.agents.drivers.text.readers.aider import AiderReader
from crosstie.agents.drivers.text.readers.base import Reader
from crosstie.agents.drivers.text.readers.events import WarpReader, ZcodeReader
from crosstie.agents.drivers.text.readers.interpreter import InterpreterReader
from crosstie.agents.drivers.text.readers.plain import ForgeReader, PlainReader, QReader
from crosstie.agents.spec import TextQuirks

_READERS: dict[str, type[Reader]] = {
    "aider": AiderReader,
    "forge": ForgeReader,
    "interpreter": InterpreterReader,
    "q": QReader,
    "warp": WarpReader,
    "zcode": ZcodeReader,
}


def new_reader(quirks: TextQuirks) -> Reader:
    """A reader for one turn."""
    if quirks.reader == "plain" or quirks.ready_pattern:
        return PlainReader(quirks.ready_pattern)
    return _READERS[quirks.reader]()
