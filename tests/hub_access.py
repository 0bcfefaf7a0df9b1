"""Skip a test that needs a download only when this machine cannot have that download."""

import re

import pytest

from nemo2onnx.core.errors import UserError

REFUSED = re.compile(r"HTTP 40[134]|no network|secure connection failed|HF_HUB_OFFLINE")


def unless_refused(download, what):
    """Return `download()`, or skip the test if there is no network or the download is refused.

    Any other failure, such as a wrong hash, fails the test. `what` names what a skip leaves untested.
    """
    try:
        return download()
    except UserError as error:
        if not REFUSED.search(str(error)):
            raise
        pytest.skip(f"NOT TESTED, because a download was refused: {what}. {error}")
