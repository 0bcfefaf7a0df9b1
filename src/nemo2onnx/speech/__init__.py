"""The speech that calibration and the gates run on."""
