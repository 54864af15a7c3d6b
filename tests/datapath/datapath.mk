# The real programs, on frames from user space and a clock that the test sets.

DATAPATH_SOURCES := $(call sources_in,tests/datapath) $(SUPPORT_SOURCES) $(MODEL_SOURCES) \
                    tests/e2e/harness/machine.c tests/e2e/harness/json.c

$(BUILD)/tests/datapath:       $(call suite_objects,sanitized,$(DATAPATH_SOURCES))
$(BUILD)/tests/plain/datapath: $(call suite_objects,plain,$(DATAPATH_SOURCES))

# For harness/stock.c.
$(BUILD)/tests/datapath $(BUILD)/tests/plain/datapath: WRAPS := -Wl,--wrap=program_load

test-datapath: $(BUILD)/tests/datapath
	$< $(SUITE_ARGS)

# full_table.c embeds this file, which the compiler's dependency lists leave out.
$(BUILD)/plain/tests/datapath/full_table.o $(BUILD)/sanitized/tests/datapath/full_table.o: \
    docs/examples/web.conf
