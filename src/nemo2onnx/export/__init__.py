"""Turn a checkpoint into an archive. Each package imports only those before it in the flow.

The flow is: checkpoint, speech_sets, graph, targets, quantize, calibrate, assemble, parity, pack.
"""
