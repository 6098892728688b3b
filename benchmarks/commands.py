"""Run crackgeo's command line, as a user would."""

import shutil
import subprocess
import sys
import sysconfig

# The command of this Python's environment, which need not be activated.
CRACKGEO = shutil.which("crackgeo", path=sysconfig.get_path("scripts"))


def run_crackgeo(*arguments: object) -> None:
    """Run one command. Its output goes to stderr, so that stdout holds only the figures."""
    subprocess.run([CRACKGEO, *map(str, arguments)], check=True, stdout=sys.stderr)
