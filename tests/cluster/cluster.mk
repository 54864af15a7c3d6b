# Three servers, a real Redis and nginx, in namespaces; and the strict script against the model.

CLUSTER_SOURCES := $(wildcard tests/cluster/*.c tests/e2e/harness/*.c user/util/*.c) \
                   $(addprefix user/cluster/,message.c nodes.c query.c scripts.c url.c) \
                   $(wildcard user/policy/*.c) $(MODEL_SOURCES) $(SUPPORT_SOURCES)
CLUSTER_SKEW    := $(BUILD)/tests/skew.so

MORE_TESTS += test-cluster
.PHONY: test-cluster
test-programs: $(BUILD)/tests/cluster $(CLUSTER_SKEW)

$(BUILD)/tests/cluster: $(CLUSTER_SOURCES:%.c=$(BUILD)/sanitized/%.o)
	@mkdir -p $(@D)
	$(CC) $(SANITIZE) -Wl,--wrap=criterion_internal_test_main -o $@ $^ $(USER_LIBS) $(TEST_LIBS)

$(CLUSTER_SKEW): tests/cluster/skew/skew.c
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CFLAGS) -shared -fPIC -o $@ $<

# REDIS=PATH names another build of redis-server.
# The tests mostly wait for rounds, so more run at once than there are cores.
test-cluster: $(BUILD)/tests/cluster $(BUILD)/sanitized/xdplimit $(CLUSTER_SKEW) \
              $(BUILD)/releases/0.1.1/xdplimit nginx-module-file
	XDPLIMIT=$(BUILD)/sanitized/xdplimit SKEW_LIBRARY=$(abspath $(CLUSTER_SKEW)) \
	    RELEASES=$(abspath $(BUILD)/releases) NGINX_MODULE=$(abspath $(BUILD)/$(MODULE_FILE)) \
	    $< --jobs 4 $(TEST_ARGS)
