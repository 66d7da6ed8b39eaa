# What the kernel tests need built or fetched. It is made outside QEMU, which is slow and has no network.
# `programs` is always made. A test asks for another target with @pytest.mark.needs("TARGET").
BUILT := .cache/built
$(shell mkdir -p $(BUILT)/slow)
.DELETE_ON_ERROR:
.PHONY: programs tls-clients installs

programs: $(addprefix $(BUILT)/,libssl.so slow/libssl.so flood forks certificates/server.pem)

$(BUILT)/certificates/server.pem: tests/support/modelserver/certificates.py
	.venv/bin/python -I $< $(@D)

$(BUILT)/slow/libssl.so: FLAGS := -DSLOW
$(BUILT)/libssl.so $(BUILT)/slow/libssl.so: tests/kernel/c/stand_in.c
	cc -shared -fPIC $(FLAGS) -o $@ $<

$(BUILT)/%: tests/kernel/c/%.c $(BUILT)/libssl.so
	cc -O -o $@ $< -L$(BUILT) -lssl '-Wl,-rpath,$$ORIGIN'

static-openssl := -DOPENSSL -Wl,-Bstatic -lssl -lcrypto -Wl,-Bdynamic -l:libz.so.1 -l:libzstd.so.1
openssl-bio := -DTHROUGH_BIO -lssl -lcrypto
gnutls := -DGNUTLS -lgnutls
nss := -DNSS -I/usr/include/nspr -lssl3 -lnss3 -lnspr4
nss-plain := -DPLAIN $(nss)

tls-clients: $(addprefix $(BUILT)/post-,static-openssl openssl-bio gnutls nss nss-plain stripped go) $(BUILT)/go-agent

$(BUILT)/post-%: tests/elf/programs/post.c
	cc -O2 -o $@ $< $($*)

$(BUILT)/post-stripped: $(BUILT)/post-static-openssl
	strip -o $@ $<

$(BUILT)/post-go: tests/elf/programs/post.go
$(BUILT)/go-agent: tests/clients/programs/go_agent.go
$(BUILT)/post-go $(BUILT)/go-agent:
	CGO_ENABLED=0 go build -ldflags='-s -w' -o $@ $<

SOURCES := analyzer bpf collector LICENSE README.md pyproject.toml .gitignore
INSTALLS := $(abspath $(BUILT))/installs
UPGRADE := scripts/install --prefix $(INSTALLS)/upgraded file://$(INSTALLS)/repository

installs: $(INSTALLS)/statuses

# `fresh` is installed from a wheel. `upgraded` is a damaged copy that then gets one good upgrade and one bad one.
$(INSTALLS)/statuses: scripts/install scripts/lib.sh $(shell find $(SOURCES) -type f -not -name '*.pyc')
	rm -rf $(INSTALLS) && mkdir -p $(INSTALLS)/repository
	tar -c --exclude=__pycache__ $(SOURCES) | tar -x --no-same-owner -C $(INSTALLS)/repository
	cd $(INSTALLS)/repository && git init -q && git add . && \
		git -c user.name=test -c user.email=test@localhost commit -q --no-gpg-sign -m Sources
	.venv/bin/python -m build --outdir $(INSTALLS) $(INSTALLS)/repository
	umask 077 && scripts/install --prefix $(INSTALLS)/fresh $(INSTALLS)/*.whl
	cp -al $(INSTALLS)/fresh $(INSTALLS)/upgraded
	rm -r $(INSTALLS)/upgraded/bin/collector $(INSTALLS)/upgraded/lib/loopfuse/lib/python*/site-packages/collector/host/bpf
	{ $(UPGRADE) >&2; echo $$?; $(UPGRADE)-missing >&2; echo $$?; } >$@

# The SDKs need a newer Node than Debian's.
.PHONY: node-sdks
node-sdks: $(BUILT)/node-sdks/node_modules/openai
$(BUILT)/node-sdks/node_modules/openai:
	npm install --silent --prefix $(BUILT)/node-sdks node@22 openai @anthropic-ai/sdk
