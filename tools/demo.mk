# sudo make demo

DEMO_TRAFFIC := $(BUILD)/bench/demo-traffic

.PHONY: demo

# A second make, so that the packages are there before anything is built.
demo:
	@tools/setup build demo
	@$(MAKE) --no-print-directory --silent $(BUILD)/xdplimit $(DEMO_TRAFFIC)
	@tools/demo $(BUILD)

$(DEMO_TRAFFIC): $(addprefix $(BUILD)/plain/,tools/bench/demo/traffic.o tools/bench/lab/frame.o \
                   user/util/error.o user/util/text.o)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(USER_LIBS)
