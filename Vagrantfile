# A Debian 12 guest with Loopfuse installed, for hosts that are not Linux:
#
#   vagrant up
#   vagrant ssh -c 'sudo collector demo'
Vagrant.configure("2") do |config|
  # Unlike Debian's own box, this one exists for arm64 too, and for the providers of macOS and Windows.
  config.vm.box = "bento/debian-12"
  config.vm.hostname = "loopfuse"

  %w[virtualbox parallels vmware_desktop].each do |name|
    config.vm.provider name do |machine|
      machine.memory = 2048
      machine.cpus = 2
    end
  end

  # From a copy: a checkout made on Windows may have CRLF line ends, and a shared folder may not keep file modes.
  config.vm.provision "shell", inline: <<~'SHELL'.delete("\r")
    set -eu
    copy=$(mktemp -d)
    cd /vagrant
    cp -r analyzer bpf collector scripts LICENSE README.md pyproject.toml "$copy"
    grep -rlIZ . "$copy" | xargs -0 sed -i 's/\r$//'
    bash "$copy/scripts/install"
    rm -rf "$copy"
  SHELL

  config.vm.post_up_message = "Try: vagrant ssh -c 'sudo collector demo'"
end
