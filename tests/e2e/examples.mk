# examples.c embeds these files, which the compiler's dependency lists leave out.
$(BUILD)/plain/tests/e2e/examples.o $(BUILD)/sanitized/tests/e2e/examples.o: \
    $(addprefix docs/examples/,web.conf dns.conf game.conf)
