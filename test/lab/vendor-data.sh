#!/bin/sh
# What a Node needs in the lab, which has no registry and no network plugin. This is a template of the profile "node".
set -eu

# A root shell on the second serial port, for lab run and the checks. A request is a line with an id and a command in Base64.
cat >/usr/local/sbin/lab-shell <<'END'
#!/bin/sh
stty raw -echo
while read -r id command; do
  [ -n "$command" ] || continue
  printf '\n%s begins\n' "$id"
  timeout 600 sh -c "$(echo "$command" | base64 -d)" </dev/null >/run/lab-shell.out 2>&1
  status=$?
  cat /run/lab-shell.out
  printf '\n%s ends %s\n' "$id" "$status"
done
END
chmod +x /usr/local/sbin/lab-shell
cat >/etc/systemd/system/lab-shell.service <<'END'
[Service]
ExecStart=/usr/local/sbin/lab-shell
StandardInput=tty
TTYPath=/dev/ttyS1
Restart=always

[Install]
WantedBy=multi-user.target
END
systemctl enable --no-reload lab-shell
systemctl start --no-block lab-shell

# Pods reach the rack through their Node's address, and do not reach the pods of other Nodes.
address={{ (index .Addresses 0).IP | shell }}
cat >/etc/cni/net.d/10-lab.conflist <<END
{"cniVersion": "1.0.0", "name": "lab", "plugins": [{
  "type": "bridge", "bridge": "pods", "isDefaultGateway": true, "ipMasq": true,
  "ipam": {"type": "host-local", "subnet": "10.244.${address##*.}.0/24", "dataDir": "/run/lab-pods"}
}]}
END

systemctl start containerd
curl --fail --silent --show-error --retry 5 --output /tmp/pod-image.tar http://192.0.2.1:8080/lab/pod-image.tar
ctr -n k8s.io images import /tmp/pod-image.tar
sandbox=$(containerd config dump | sed -n 's/^ *sandbox_image = "\(.*\)"/\1/p')
ctr -n k8s.io images tag localhost/lab:1 "$sandbox"
rm /tmp/pod-image.tar
sync
