# full_table.c embeds this file, which the compiler's dependency lists leave out.
$(BUILD)/plain/tests/datapath/full_table.o $(BUILD)/sanitized/tests/datapath/full_table.o: \
    docs/examples/web.conf
