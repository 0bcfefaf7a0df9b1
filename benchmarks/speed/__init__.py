"""The archives beside the stock export, in stock runtimes."""
