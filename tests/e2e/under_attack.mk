# under_attack.c embeds this page, which the compiler's dependency lists leave out.
$(BUILD)/plain/tests/e2e/under_attack.o $(BUILD)/sanitized/tests/e2e/under_attack.o: \
    docs/under-attack.md
