#cloud-config
# For the boot profile called discovery, on an image that has muster. The machine
# enrols, waits for approval, and reboots into its own profile.
runcmd:
  - >-
    MUSTER_TOKEN=ENROLL_TOKEN muster enroll --wait
    --servers muster.example.com:7440 --ca-hash sha256:CA_HASH
    && reboot
