"""Where the installed package, its workspace template and the user's cache are."""

from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).parents[1]
# A new workspace is copied from here. A wheel carries these files, and a checkout has them at its top.
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]
CURATE_SETTINGS = "curate.yaml"  # It lies in conf/, but no build reads it.


def cache_folder() -> Path:
    """Return the folder for unpacked archives and for `export`'s work. It is not /tmp, which is often memory."""
    return platformdirs.user_cache_path("nemo2onnx", ensure_exists=True)
