# Generated from server/internal/services by "make generate". Do not edit.
openapiOptions:
  file:
    - file: muster/v1/inventory.proto
      option:
        info:
          title: muster
          description: The machine inventory behind a Kubernetes cloud provider for your own hardware.
          version: v1
          license: {name: Apache-2.0}
        schemes: [HTTPS]
        securityDefinitions:
          security:
            token: {type: TYPE_API_KEY, in: IN_HEADER, name: Authorization, description: Bearer SECRET}
        security: [{securityRequirement: {token: {}}}]
  method:
    - method: muster.v1.InventoryService.CreateInstance
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.InventoryService.PutInstance
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.InventoryService.UpdateInstance
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.InventoryService.RetireInstance
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.InventoryService.ReinstateInstance
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.InventoryService.PurgeInstance
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.EditService.EditInstances
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.InventoryService.ImportInstances
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.ApplyService.Apply
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.ChangeService.MoveInstance
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.ChangeService.ConfirmInstance
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.ChangeService.UndoChange
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.FleetService.ForgetCluster
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.InventoryService.EnrollInstance
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.InventoryService.ApproveInstance
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.InventoryService.ReportPower
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.PowerService.SetPower
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.DrainService.FenceInstance
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.InstallService.ReinstallInstance
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.RollService.StartRoll
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.RollService.DeleteRoll
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.MachinePoolService.PutMachinePool
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.MachinePoolService.DeleteMachinePool
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.MachinePoolService.PauseMachinePool
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.MachinePoolService.ResumeMachinePool
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.MachinePoolService.ClearPoolMember
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.AddressService.PutAddressPool
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.AddressService.DeleteAddressPool
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.AddressService.PauseAddressPool
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.AddressService.ResumeAddressPool
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.AddressService.ReserveAddress
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.AddressService.ReleaseAddress
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.AddressService.ReleaseClusterAddresses
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.BootProfileService.PutBootProfile
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.BootProfileService.UpdateBootProfile
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.BootProfileService.DeleteBootProfile
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.SubnetService.PutSubnet
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.SubnetService.DeleteSubnet
      option:
        parameters:
          headers:
            - {name: If-Match, type: STRING, description: "The etag that you read. If the resource has changed since, the write fails with 409."}
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.TokenService.CreateToken
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.TokenService.RevokeToken
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.TokenService.RevokeMadeTokens
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.TokenService.ResumeTokens
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.CredentialService.RotateToken
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.ConsoleService.CreateSignInLink
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.SessionService.RevokeSessions
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.CredentialService.AddAuthority
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.CredentialService.PromoteAuthority
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
    - method: muster.v1.CredentialService.DropAuthority
      option:
        parameters:
          headers:
            - {name: Muster-Change-Id, type: STRING, description: "Writes with the same id are one change in the log. The answer has this header too."}
            - {name: Muster-Reason, type: STRING, description: "Why, for the change log: one line of at most 256 bytes, which may be percent-encoded."}
  field:
    - {field: muster.v1.Instance.aliases, option: {extensions: {x-omitempty: true}}}
    - {field: muster.v1.Instance.addresses, option: {extensions: {x-omitempty: true}}}
    - {field: muster.v1.Hardware.macs, option: {extensions: {x-omitempty: true}}}
    - {field: muster.v1.HardwareFacts.disks, option: {extensions: {x-omitempty: true}}}
    - {field: muster.v1.HardwareFacts.gpus, option: {extensions: {x-omitempty: true}}}
    - {field: muster.v1.HardwareFacts.nics, option: {extensions: {x-omitempty: true}}}
    - {field: muster.v1.Instance.taints, option: {extensions: {x-omitempty: true}}}
    - {field: muster.v1.Network.uplinks, option: {extensions: {x-omitempty: true}}}
    - {field: muster.v1.SourceFields.given, option: {extensions: {x-omitempty: true}}}
    - {field: muster.v1.SourceFields.overridden, option: {extensions: {x-omitempty: true}}}
    - {field: muster.v1.Impact.fields, option: {extensions: {x-omitempty: true}}}
    - {field: muster.v1.Impact.places, option: {extensions: {x-omitempty: true}}}
    - {field: muster.v1.Impact.disturbances, option: {extensions: {x-omitempty: true}}}
    - {field: muster.v1.Instance.warnings, option: {extensions: {x-omitempty: true}}}
    - {field: muster.v1.Install.requests, option: {extensions: {x-omitempty: true}}}
