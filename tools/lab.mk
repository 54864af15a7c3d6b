# The lab of tests/lab, for the benchmarks and demos.

LAB_OBJECTS := $(patsubst %.c,$(BUILD)/plain/%.o,$(LAB_SOURCES) tools/lab/fail.c \
                 $(addprefix user/util/,error.c memory.c text.c))
LAB_TOOLS   := $(BUILD)/lab/lab-enter $(BUILD)/lab/lab-traffic $(BUILD)/lab/lab-syns \
               $(BUILD)/lab/lab-attack

$(BUILD)/plain/tools/%.o: USER_FLAGS += -Itests

$(LAB_TOOLS): $(BUILD)/lab/lab-%: $(BUILD)/plain/tools/lab/%.o $(LAB_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(USER_LIBS)
