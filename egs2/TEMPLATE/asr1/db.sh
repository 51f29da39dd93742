# shellcheck shell=bash
# Where each corpus is. `downloads` lets the recipe fetch it, and an empty one is yours to fill in.
# --corpus overrides this file.
export AN4=${AN4:-downloads}
export LIBRISPEECH=${LIBRISPEECH:-downloads}
export CSJ=${CSJ:-}
export COMMONVOICE=${COMMONVOICE:-} # cv-corpus-*/de
export VOXPOPULI=${VOXPOPULI:-}     # transcribed_data/de
export MLS=${MLS:-}                 # mls_german
export COVOST2=${COVOST2:-}         # Common Voice 4's en, with covost_v2.en_*.tsv in it
