"""The `dest3d` command. A subcommand loads torch only after its arguments are understood."""

import io
import sys
from importlib import import_module

from dest3d.cli.process import keep_freed_memory, share_cores
from dest3d.errors import UsageError
from detdata.files import DataError

COMMANDS = {
    "train": "train a detector",
    "eval": "score a model, or any method's predictions, on labelled scans",
    "predict": "find the objects in scans",
    "review": "correct or draw boxes in a browser, and save them as labels",
    "export": "write label files as CSV, GLB, DXF or IFC",
    "check": "say what a scan, label file or data set holds, and what looks wrong",
    "view": "show a scan and its boxes as an HTML page",
    "prepare": "make a raw benchmark release ready",
    "import": "turn a published checkpoint into a model file",
    "study": "run a grid of settings and seeds, and make one table",
    "presets": "list the models and recipes",
}


def main(arguments: list[str] | None = None) -> None:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command == "--version":
        from importlib.metadata import version

        print("dest3d", version("dest3d"))
        return
    if command not in COMMANDS:
        lines = "".join(f"  {name:9}{purpose}\n" for name, purpose in COMMANDS.items())
        about = "Finds objects in 3D scans of rooms."
        usage = f"usage: dest3d COMMAND [--help] | --version\n\n{about}\n\n{lines}"
        if command not in ("-h", "--help"):
            sys.exit(f"error: there is no command {command!r}.\n\n{usage}")
        print(usage, end="")
        return
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the locale lacks must not stop a run
        sys.stdout.reconfigure(errors="backslashreplace")
    keep_freed_memory()
    share_cores()
    try:
        import_module(f"dest3d.cli.{command.replace('import', 'convert')}").main(rest)
    except (UsageError, DataError) as error:
        sys.exit(f"error: {error}")
    except BrokenPipeError:  # the reader, such as head, has seen enough
        sys.stdout = None
    except OSError as error:
        sys.exit(f"error: {error}. Check the path, its permissions and the free space")
    except KeyboardInterrupt:
        sys.exit(130)
