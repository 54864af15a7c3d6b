# `make install`, `make uninstall` and `make deb`. Settings live in /etc whatever the PREFIX.

PREFIX  ?= /usr/local
DESTDIR ?=

MAN_PAGES := $(BUILD)/man/xdplimit.8 $(BUILD)/man/xdplimit.conf.5

.PHONY: install install-files uninstall deb deb-file

install:
	tools/setup install
	$(MAKE) install-files

install-files: $(BUILD)/xdplimit $(MAN_PAGES)
	packaging/install add '$(DESTDIR)' '$(PREFIX)' $(BUILD)

uninstall:
	packaging/install remove '$(DESTDIR)' '$(PREFIX)' $(BUILD)

deb:
	tools/setup deb
	$(MAKE) deb-file

deb-file: $(BUILD)/xdplimit $(MAN_PAGES)
	packaging/debian/build $(VERSION) $(BUILD)

$(BUILD)/man/%: packaging/man/%.scd
	@mkdir -p $(@D)
	scdoc < $< > $@
