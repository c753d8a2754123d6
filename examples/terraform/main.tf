terraform {
  required_providers {
    muster = { source = "muster.internal/muster-ccm/muster" }
  }
}

# The daemon and the token come from MUSTER_CONFIG, or from MUSTER_SERVERS, MUSTER_CA_FILE and MUSTER_TOKEN.
provider "muster" {
  confirm = var.confirm
  force   = var.force
}

variable "confirm" {
  description = "Machines that this run may disturb, however many they are."
  type        = set(string)
  default     = []
}

variable "force" {
  description = "Machines that this run changes although the guard refuses."
  type        = set(string)
  default     = []
}

locals {
  machines = {
    r12-n01 = { ip = "192.0.2.11", mac = "00:00:5E:00:53:01" }
    r12-n02 = { ip = "192.0.2.12", mac = "00-00-5e-00-53-02" }
  }
}

resource "muster_subnet" "r12" {
  name    = "r12"
  cidr    = "192.0.2.0/24"
  gateway = "192.0.2.1"
}

resource "muster_boot_profile" "worker" {
  name                    = "worker"
  user_data               = "#cloud-config\ntimezone: UTC\n"
  generate_network_config = true
}

resource "muster_machine" "r12" {
  for_each = local.machines

  name         = each.key
  cluster      = "prod"
  zone         = "fra-a"
  rack         = "r12"
  boot_profile = muster_boot_profile.worker.name
  addresses    = [{ address = each.value.ip }]
  hardware     = { macs = [each.value.mac] }

  depends_on = [muster_subnet.r12]
}

resource "muster_address_pool" "public" {
  name     = "public"
  ranges   = ["198.51.100.0/28"]
  clusters = ["prod"]
}

data "muster_machines" "prod" {
  cluster    = "prod"
  depends_on = [muster_machine.r12]
}

output "provider_ids" {
  value = { for machine in data.muster_machines.prod.machines : machine.name => machine.provider_id }
}
