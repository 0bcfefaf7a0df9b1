"""NeMo logs pages on import and on every load. Errors still come through."""

import logging
import warnings


def silence_nemo() -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
