"""From a folder of photos to a survey: photos -> poses -> georeference -> relief -> flight."""

import zlib  # noqa: F401  # pycolmap's own copy breaks zlib if that loads second
