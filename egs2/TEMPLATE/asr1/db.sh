# shellcheck shell=bash
# Where each corpus is. `downloads` lets the recipe fetch it; --corpus overrides this file.
export AN4=downloads
