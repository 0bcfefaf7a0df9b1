# The settings of `nemo2onnx curate`. No build reads them. Most figures are those of NVIDIA's Granary v2 recipe.

segments:
  # Speech starts when Silero's probability of speech reaches this. It ends when that falls 0.15 lower.
  threshold: 0.5
  min_silence_ms: 1000
  padding_ms: 100
  # These lengths include the padding. A shorter sound is dropped, and longer speech is cut at a pause.
  min_seconds: 0.5
  max_seconds: 40

opus:
  kilobits: 32
  complexity: 5  # From 0 (fastest) to 10 (best).

language:
  # The language heard in a shorter segment is not trusted.
  min_seconds: 1
  # A bundle writes nonsense for a language that it lacks. List a checkpoint's languages here, by its name, if its
  # bundle records none or the wrong ones. The default is for those that record none.
  known:
    default: [en]

hallucination:
  max_characters_per_second: 40
  # A transcript is flagged if this share of its words, or less, are distinct.
  distinct_word_share: 0.4
  # It is flagged if a word has this many characters, or more.
  long_word: {default: 25, da: 35, de: 35, et: 35, fi: 35, hu: 35, ml: 35, nl: 35, "no": 35, sv: 35, sa: 50}
  # It is flagged if its longest word is this many times as long as the next, except in languages that compound words.
  long_word_ratio: 4
  compounding_languages: [da, de, et, fi, hu, nl, "no", sv]
  # It is flagged if it is one of these phrases, or starts with one of at least `phrase_prefix_characters` characters.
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
  # If both transcripts are flagged but differ in no more than this percentage of words, the segment is kept.
  rescue_wer_pct: 20
  # A segment is rejected if both bundles know its language and more than this percentage of their words differ.
  # Granary has no such limit, and so keeps what one model made up.
  max_disagreement_pct: 75
  # This optionally limits the fallback's word error rate against the primary. A low limit drops the hardest speech.
  max_wer_pct: null

text:
  # These regular expressions and their replacements are applied in order.
  substitutions:
    - ['[\u2018\u2019]', "'"]
    - ['[\u2010-\u2015]+', "-"]
    - ['[\u00ad\u200b\u200e\u200f\ufeff"\u201c-\u201e\u00ab\u00bb]', ""]
    - ['\[[^\[\]]*\]|\([^()]*\)|\{[^{}]*\}|<[^<>]*>', " "]
    - ['[\x00-\x1f_|\u2669-\u266f\ufffd]', " "]
    - ['\s+([.,?!])(?!\w)', '\1']
    - ['([.,?!])\1+', '\1']
  merge_abbreviations: true
  # In English, a final "I" or a sentence's first "A" may be a word. In these abbreviations it is taken for a letter.
  abbreviations: [ABC, AC, ADHD, AM, AMD, API, ASAP, ASCII, ASR, ATM, AWS, BMI, CGI, CLI, CPI, CSI, DUI, FBI, FYI,
    GUI, HDMI, KPI, MRI, PCI, ROI, URI]
