# To change a setting, edit conf/, not this file or params.yaml.
# A file in artifacts/stamps changes with a stage's code, libraries or outside inputs, so that DVC reruns the stage.
# An output's `remote` is the default one, unless it holds your own speech or checkpoint: see `share` in conf/config.yaml.
stages:
  configure:
    cmd: python stages/configure.py
    always_changed: true
    outs:
      - artifacts/stamps: {cache: false, persist: true}

  # Once for each checkpoint
  download:
    foreach: ${stages.download}
    do:
      cmd: python stages/download.py ${key}
      deps: [artifacts/stamps/download, "artifacts/stamps/file-${key}"]
      params: ["checkpoints.${key}"]
      outs:
        - artifacts/checkpoints/${key}: {remote: "${item.remote}"}
  check:
    foreach: ${stages.check}
    do:
      cmd: python stages/check.py ${key}
      deps: [artifacts/stamps/check, "artifacts/checkpoints/${key}/model.nemo"]
      outs:
        - artifacts/architectures/${key}: {remote: "${item.remote}"}
  speech:
    foreach: ${stages.speech}
    do:
      cmd: python stages/speech.py ${key}
      deps: [artifacts/stamps/speech, "artifacts/stamps/manifest-${key}", "artifacts/architectures/${key}"]
      params: [speech, "checkpoints.${key}.kind", "checkpoints.${key}.speech", "checkpoints.${key}.languages"]
      outs:
        - artifacts/speech/${key}/calibration: {remote: "${item.remote}"}
        - artifacts/speech/${key}/trial: {remote: "${item.remote}"}
        - artifacts/speech/${key}/gates: {remote: "${item.remote}"}
        - artifacts/speech/${key}/evaluation: {remote: "${item.remote}"}

  # `package` runs last, but is listed here on purpose. DVC takes stages in the order of this file, and first runs what
  # each one needs. So the quick checks above show mistakes early, and then the archives are finished one by one.
  package:
    foreach: ${stages.package}
    do:
      cmd: python stages/package.py ${key}
      deps: [artifacts/stamps/package, "artifacts/bundles/${key}", "artifacts/parity/${key}.json"]
      outs:
        - artifacts/release/${item.archive}.tar.bz2: {remote: "${item.remote}"}
        - artifacts/packed/${key}.sha256: {cache: false}

  # Once for each checkpoint
  convert:
    foreach: ${stages.convert}
    do:
      cmd: python stages/convert.py ${key}
      deps:
        - artifacts/stamps/convert
        - artifacts/checkpoints/${key}/model.nemo
        - artifacts/architectures/${key}
      outs:
        - artifacts/weights/${key}-fp32: {remote: "${item.remote}"}

  # Once for each variant
  export:
    foreach: ${stages.export}
    do:
      cmd: python stages/export.py ${key}
      deps:
        - artifacts/stamps/export
        - artifacts/architectures/${item.checkpoint}
        - artifacts/weights/${item.checkpoint}-fp32
      params: ["variants.${key}"]
      outs:
        - artifacts/export/${key}: {remote: "${item.remote}"}
  reference:
    foreach: ${stages.reference}
    do:
      cmd: python stages/reference.py ${key}
      deps:
        - artifacts/stamps/reference
        - artifacts/checkpoints/${item.checkpoint}/model.nemo
        - artifacts/architectures/${item.checkpoint}
        - artifacts/speech/${item.checkpoint}/gates
      params: ["variants.${key}"]
      outs:
        - artifacts/reference/${key}: {remote: "${item.remote}"}

  # Once for each checkpoint and precision
  calibrate:
    foreach: ${stages.calibrate}
    do:
      cmd: python stages/calibrate.py ${key}
      deps:
        - artifacts/stamps/calibrate
        - artifacts/stamps/plan-${key}
        - artifacts/checkpoints/${item.checkpoint}/model.nemo
        - artifacts/architectures/${item.checkpoint}
        - artifacts/weights/${item.checkpoint}-fp32
        - artifacts/speech/${item.checkpoint}/calibration
        - artifacts/speech/${item.checkpoint}/trial
      params:
        - calibration
        - gates.int8.heads
        - gates.${item.precision}
        - checkpoints.${item.checkpoint}.kind
        - checkpoints.${item.checkpoint}.safer_plan
      outs:
        - artifacts/plans/${key}: {remote: "${item.remote}"}
  quantize:
    foreach: ${stages.quantize}
    do:
      cmd: python stages/quantize.py ${key}
      deps:
        - artifacts/stamps/quantize
        - artifacts/weights/${item.checkpoint}-fp32
        - artifacts/plans/${key}/plan.json
      outs:
        - artifacts/weights/${key}: {remote: "${item.remote}"}

  # Once for each build
  metadata:
    foreach: ${stages.metadata}
    do:
      cmd: python stages/metadata.py ${key}
      deps:
        - artifacts/stamps/metadata
        - artifacts/architectures/${item.checkpoint}
        - artifacts/checkpoints/${item.checkpoint}
        - artifacts/export/${item.variant}
        - artifacts/weights/${item.checkpoint}-fp32
        - artifacts/weights/${item.checkpoint}-${item.precision}
        - artifacts/speech/${item.checkpoint}/gates
      params: ["builds.${key}", "variants.${item.variant}", "checkpoints.${item.checkpoint}"]
      outs:
        - artifacts/bundles/${key}: {remote: "${item.remote}"}
  parity:
    foreach: ${builds}
    do:
      cmd: python stages/parity.py ${key}
      deps:
        - artifacts/stamps/parity
        - artifacts/bundles/${key}
        - artifacts/export/${item.variant}
        - artifacts/weights/${item.checkpoint}-fp32
        - artifacts/reference/${item.variant}
        - artifacts/speech/${item.checkpoint}/gates
      params: [gates, calibration.noise_deviations, "checkpoints.${item.checkpoint}"]
      outs:
        - artifacts/parity/${key}.json: {cache: false}
  evaluate:
    foreach: ${stages.evaluate}
    do:
      cmd: python stages/evaluate.py ${key}
      deps:
        - artifacts/stamps/evaluate
        - artifacts/bundles/${key}
        - artifacts/parity/${key}.json
        - artifacts/export/${item.variant}
        - artifacts/weights/${item.checkpoint}-fp32
        - artifacts/speech/${item.checkpoint}/evaluation
      outs:
        - artifacts/evaluation/${key}.clips.json: {remote: "${item.remote}"}
        - artifacts/evaluation/${key}.json: {cache: false}

  report:
    cmd: python stages/report.py
    deps: [artifacts/stamps/report, artifacts/parity, artifacts/evaluation]
    params: [builds]
    outs:
      - artifacts/report.html: {remote: "${stages.report.all.remote}"}
      - artifacts/speed.json: {remote: "${stages.report.all.remote}"}
    metrics: [artifacts/metrics]
    plots:
      - artifacts/builds.csv: {cache: false, x: latency_ms, y: error_rate, y_label: share of words or characters that differ, template: scatter}
