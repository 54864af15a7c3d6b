# The program with which the guests of tools/vm-test measure the verifier's work.

VERIFY_SOURCES := tools/vm/verify.c tools/lab/fail.c $(filter-out user/main.c,$(USER_SOURCES))

test-programs test-vm: $(BUILD)/tests/plain/verify

$(BUILD)/tests/plain/verify: $(VERIFY_SOURCES:%.c=$(BUILD)/plain/%.o)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(USER_LIBS)

.PHONY: test-arm64 test-verifier
test-arm64:
	tools/setup arm64
	BUILD=$(BUILD) tools/vm/arm64 $(TEST_ARGS)

test-verifier: $(BUILD)/tests/plain/verify
	BUILD=$(BUILD) tools/vm-test --run 'tools/vm/suites verifier'
