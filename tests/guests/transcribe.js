// Print the runtime's version, then what it hears in an int8 bundle's sample: node transcribe.js BUNDLE
'use strict';
const fs = require('fs');
const path = require('path');
const sherpa = require('sherpa-onnx');

const file = (name) => path.resolve(process.argv[2], name);
const manifest = JSON.parse(fs.readFileSync(file('manifest.json'), 'utf8'));
const offline = manifest.settings.mode === 'offline';
const config = {
  featConfig: {sampleRate: 16000, featureDim: manifest.architecture.mels},
  modelConfig: {
    transducer: {
      encoder: file('encoder.int8.onnx'),
      decoder: file('decoder.int8.onnx'),
      joiner: file('joiner.int8.onnx'),
    },
    tokens: file('tokens.txt'),
    modelType: offline ? 'nemo_transducer' : '',
    debug: 0,
  },
};
const recognizer = offline ? sherpa.createOfflineRecognizer(config) : sherpa.createOnlineRecognizer(config);
const stream = recognizer.createStream();
const {samples, sampleRate} = sherpa.readWave(file(manifest.sample.file));
stream.acceptWaveform(sampleRate, samples);
if (offline) {
  recognizer.decode(stream);
} else {
  stream.acceptWaveform(sampleRate, new Float32Array(2 * sampleRate));  // lets the last word out
  stream.inputFinished();
  while (recognizer.isReady(stream)) recognizer.decode(stream);
}
console.log(sherpa.version);
console.log(recognizer.getResult(stream).text.trim());
