"""Choose and download the speech that calibration, the gates and the report run on."""
