# The real command, with real sockets over veth.

E2E_SOURCES := $(wildcard tests/e2e/*.c) $(HARNESS_SOURCES)

$(BUILD)/tests/e2e:       $(call suite_objects,sanitized,$(E2E_SOURCES))
$(BUILD)/tests/plain/e2e: $(call suite_objects,plain,$(E2E_SOURCES))

test-e2e: $(BUILD)/tests/e2e $(BUILD)/sanitized/xdplimit
	XDPLIMIT=$(BUILD)/sanitized/xdplimit $< $(SUITE_ARGS)

# under_attack.c embeds this page, which the compiler's dependency lists leave out.
$(BUILD)/plain/tests/e2e/under_attack.o $(BUILD)/sanitized/tests/e2e/under_attack.o: \
    docs/under-attack.md

# examples.c embeds these files, which the compiler's dependency lists leave out.
$(BUILD)/plain/tests/e2e/examples.o $(BUILD)/sanitized/tests/e2e/examples.o: \
    $(wildcard docs/examples/*.conf)

# The suite finds this program beside itself.
$(BUILD)/tests/e2e:       | $(BUILD)/tests/lwip-client
$(BUILD)/tests/plain/e2e: | $(BUILD)/tests/plain/lwip-client

$(BUILD)/plain/tests/e2e/lwip/client.o lint: \
    USER_FLAGS += $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags lwip))

$(BUILD)/tests/lwip-client $(BUILD)/tests/plain/lwip-client: $(BUILD)/plain/tests/e2e/lwip/client.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(shell $(PKG_CONFIG) --libs lwip)

# ordinary.c embeds this program.
TRANSLATOR_OBJECT := $(BUILD)/tests/nat/translator.bpf.o

$(BUILD)/plain/tests/e2e/ordinary.o $(BUILD)/sanitized/tests/e2e/ordinary.o: $(TRANSLATOR_OBJECT)
$(BUILD)/plain/tests/e2e/ordinary.o $(BUILD)/sanitized/tests/e2e/ordinary.o lint: \
    USER_FLAGS += -DTRANSLATOR_OBJECT='"$(TRANSLATOR_OBJECT)"'
