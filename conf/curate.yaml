# For `nemo2onnx curate` only: no build reads this file. Most figures are those of NVIDIA's Granary v2 recipe.

segments:
  # Silero's probability from which a frame is speech. Speech ends 0.15 below it.
  threshold: 0.5
  min_silence_ms: 1000
  padding_ms: 100
  # With the padding. A shorter sound is not taken for speech; a longer one is cut at a pause.
  min_seconds: 0.5
  max_seconds: 40

opus:
  kilobits: 32
  complexity: 5  # 0 to 10

language:
  # The language heard in a shorter segment is not trusted.
  min_seconds: 1
  # A bundle writes nonsense for a language that it lacks. List a checkpoint's languages here, by its name, if its
  # bundle records none or the wrong ones. The default is for those that record none.
  known:
    default: [en]

hallucination:
  max_characters_per_second: 40
  # Flagged at this share of distinct words, or less.
  distinct_word_share: 0.4
  # Flagged at this many characters, or more.
  long_word: {default: 25, da: 35, de: 35, et: 35, fi: 35, hu: 35, ml: 35, nl: 35, "no": 35, sv: 35, sa: 50}
  # Flagged when the longest word is this many times the length of the next, except in languages that compound.
  long_word_ratio: 4
  compounding_languages: [da, de, et, fi, hu, nl, "no", sv]
  # Flagged when the text is one of these, or starts with one that has `phrase_prefix_characters` or more.
  phrase_prefix_characters: 8
  phrases:
    - thank you for watching
    - thanks for watching
    - please subscribe
    - like and subscribe
    - subtitles by
    - transcribed by
    - untertitel im auftrag
    - subtítulos realizados por
    - sous-titres réalisés par
    - продолжение следует
    - ご視聴ありがとうございました

choice:
  # Two flagged transcripts that differ by no more than this, word for word, are believed after all.
  rescue_wer_pct: 20
  # Reject a segment if both bundles know its language, and more of the longer transcript's words than this differ.
  # Granary has no such limit, and so keeps what one model made up.
  max_disagreement_pct: 75
  # A further limit, on the fallback's WER against the primary. A low one drops the hardest speech.
  max_wer_pct: null

text:
  # Regular expressions and their replacements, in order.
  substitutions:
    - ['[\u2018\u2019]', "'"]
    - ['[\u2010-\u2015]+', "-"]
    - ['[\u00ad\u200b\u200e\u200f\ufeff"\u201c-\u201e\u00ab\u00bb]', ""]
    - ['\[[^\[\]]*\]|\([^()]*\)|\{[^{}]*\}|<[^<>]*>', " "]
    - ['[\x00-\x1f_|\u2669-\u266f\ufffd]', " "]
    - ['\s+([.,?!])(?!\w)', '\1']
    - ['([.,?!])\1+', '\1']
  merge_abbreviations: true
  # In English, a last "I" or a sentence's first "A" may be a word. It is taken for a letter in these.
  abbreviations: [ABC, AC, ADHD, AM, AMD, API, ASAP, ASCII, ASR, ATM, AWS, BMI, CGI, CLI, CPI, CSI, DUI, FBI, FYI,
    GUI, HDMI, KPI, MRI, PCI, ROI, URI]
