# Reports whose tests need more than the emulated machines have: replay, the live screen in tmux.

REPORTS_SOURCES := $(wildcard tests/reports/*.c) $(HARNESS_SOURCES)

$(BUILD)/tests/reports: $(call suite_objects,sanitized,$(REPORTS_SOURCES))

test-reports: $(BUILD)/tests/reports $(BUILD)/sanitized/xdplimit
	XDPLIMIT=$(BUILD)/sanitized/xdplimit $< $(SUITE_ARGS)
