"""The version of both installs. No stage imports it, so a new version alone rebuilds nothing."""

VERSION = "0.3.0"
