"""Choose a plan: measure each layer on speech, pick its format, then try the plan on other speech."""
