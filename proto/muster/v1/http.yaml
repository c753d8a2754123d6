# Generated from server/internal/services by "make generate". Do not edit.
type: google.api.Service
config_version: 3
http:
  rules:
    - selector: muster.v1.InventoryService.GetInstance
      get: /v1/instances/{ref}
    - selector: muster.v1.InventoryService.ListInstances
      get: /v1/instances
    - selector: muster.v1.InventoryService.ListInstanceHistory
      get: /v1/instances/{ref}/history
    - selector: muster.v1.InventoryService.WatchInstances
      get: /v1/instances:watch
    - selector: muster.v1.InventoryService.ResolveNode
      post: /v1/nodes:resolve
      body: "*"
    - selector: muster.v1.InventoryService.CreateInstance
      post: /v1/instances
      body: "instance"
    - selector: muster.v1.InventoryService.PutInstance
      put: /v1/instances/{ref}
      body: "instance"
    - selector: muster.v1.InventoryService.UpdateInstance
      patch: /v1/instances/{ref}
      body: "instance"
    - selector: muster.v1.InventoryService.RetireInstance
      delete: /v1/instances/{ref}
    - selector: muster.v1.InventoryService.ReinstateInstance
      post: /v1/instances/{ref}:reinstate
      body: "*"
    - selector: muster.v1.InventoryService.PurgeInstance
      post: /v1/instances/{ref}:purge
      body: "*"
    - selector: muster.v1.EditService.EditInstances
      post: /v1/instances:edit
      body: "*"
    - selector: muster.v1.InventoryService.ImportInstances
      post: /v1/instances:import
      body: "*"
    - selector: muster.v1.ApplyService.Apply
      post: /v1/resources:apply
      body: "*"
    - selector: muster.v1.ChangeService.MoveInstance
      post: /v1/instances/{ref}:move
      body: "*"
    - selector: muster.v1.ChangeService.ConfirmInstance
      post: /v1/instances/{ref}:confirm
      body: "*"
    - selector: muster.v1.ChangeService.ListChanges
      get: /v1/changes
    - selector: muster.v1.ChangeService.GetChange
      get: /v1/changes/{ref}
    - selector: muster.v1.ChangeService.ListAccess
      get: /v1/access
    - selector: muster.v1.ChangeService.UndoChange
      post: /v1/changes/{ref}:undo
      body: "*"
    - selector: muster.v1.StatusService.GetStatus
      get: /v1/status
    - selector: muster.v1.FleetService.ListClusters
      get: /v1/clusters
    - selector: muster.v1.FleetService.ForgetCluster
      post: /v1/clusters:forget
      body: "*"
    - selector: muster.v1.FleetService.ListNodes
      get: /v1/nodes
    - selector: muster.v1.FleetService.ListSources
      get: /v1/sources
    - selector: muster.v1.DiscoveryService.ListPrometheusTargets
      get: /v1/discovery/prometheus
      response_body: "groups"
    - selector: muster.v1.FleetService.GetVersion
      get: /v1/version
    - selector: muster.v1.InventoryService.EnrollInstance
      post: /v1/instances:enroll
      body: "instance"
    - selector: muster.v1.InventoryService.ApproveInstance
      post: /v1/instances/{ref}:approve
      body: "*"
    - selector: muster.v1.InventoryService.CheckPower
      post: /v1/instances/{ref}:checkPower
      body: "*"
    - selector: muster.v1.InventoryService.ReportPower
      post: /v1/instances/{ref}:reportPower
      body: "*"
    - selector: muster.v1.PowerService.SetPower
      post: /v1/instances/{ref}:setPower
      body: "*"
    - selector: muster.v1.DrainService.FenceInstance
      post: /v1/instances/{ref}:fence
      body: "*"
    - selector: muster.v1.InstallService.ReinstallInstance
      post: /v1/instances/{ref}:reinstall
      body: "*"
    - selector: muster.v1.RollService.StartRoll
      post: /v1/rolls
      body: "roll"
    - selector: muster.v1.RollService.AdvanceRoll
      post: /v1/rolls/{ref}:advance
      body: "*"
    - selector: muster.v1.RollService.GetRoll
      get: /v1/rolls/{ref}
    - selector: muster.v1.RollService.ListRolls
      get: /v1/rolls
    - selector: muster.v1.RollService.DeleteRoll
      delete: /v1/rolls/{ref}
    - selector: muster.v1.MachinePoolService.GetMachinePool
      get: /v1/machinePools/{ref}
    - selector: muster.v1.MachinePoolService.ListMachinePools
      get: /v1/machinePools
    - selector: muster.v1.MachinePoolService.ListPoolMembers
      get: /v1/machinePools/{ref}/members
    - selector: muster.v1.MachinePoolService.PutMachinePool
      put: /v1/machinePools/{ref}
      body: "pool"
    - selector: muster.v1.MachinePoolService.DeleteMachinePool
      delete: /v1/machinePools/{ref}
    - selector: muster.v1.MachinePoolService.PauseMachinePool
      post: /v1/machinePools/{ref}:pause
      body: "*"
    - selector: muster.v1.MachinePoolService.ResumeMachinePool
      post: /v1/machinePools/{ref}:resume
      body: "*"
    - selector: muster.v1.MachinePoolService.ClearPoolMember
      post: /v1/instances/{ref}:clearFailure
      body: "*"
    - selector: muster.v1.AddressService.GetAddressPool
      get: /v1/addressPools/{ref}
    - selector: muster.v1.AddressService.ListAddressPools
      get: /v1/addressPools
    - selector: muster.v1.AddressService.PutAddressPool
      put: /v1/addressPools/{ref}
      body: "pool"
    - selector: muster.v1.AddressService.DeleteAddressPool
      delete: /v1/addressPools/{ref}
    - selector: muster.v1.AddressService.PauseAddressPool
      post: /v1/addressPools/{ref}:pause
      body: "*"
    - selector: muster.v1.AddressService.ResumeAddressPool
      post: /v1/addressPools/{ref}:resume
      body: "*"
    - selector: muster.v1.AddressService.ListAddresses
      get: /v1/addresses
    - selector: muster.v1.AddressService.ReserveAddress
      post: /v1/addresses:reserve
      body: "*"
    - selector: muster.v1.AddressService.ReleaseAddress
      delete: /v1/addresses/{ref}
    - selector: muster.v1.AddressService.ReleaseClusterAddresses
      post: /v1/addresses:release
      body: "*"
    - selector: muster.v1.AllocationService.PreviewAddresses
      post: /v1/addresses:preview
      body: "*"
    - selector: muster.v1.BootProfileService.GetBootProfile
      get: /v1/bootProfiles/{ref}
    - selector: muster.v1.BootProfileService.ListBootProfiles
      get: /v1/bootProfiles
    - selector: muster.v1.BootProfileService.PutBootProfile
      put: /v1/bootProfiles/{ref}
      body: "profile"
    - selector: muster.v1.BootProfileService.UpdateBootProfile
      patch: /v1/bootProfiles/{ref}
      body: "profile"
    - selector: muster.v1.BootProfileService.DeleteBootProfile
      delete: /v1/bootProfiles/{ref}
    - selector: muster.v1.BootDataService.RenderBootFile
      get: /v1/instances/{ref}/bootFile
    - selector: muster.v1.SubnetService.GetSubnet
      get: /v1/subnets/{ref}
    - selector: muster.v1.SubnetService.ListSubnets
      get: /v1/subnets
    - selector: muster.v1.SubnetService.PutSubnet
      put: /v1/subnets/{ref}
      body: "subnet"
    - selector: muster.v1.SubnetService.DeleteSubnet
      delete: /v1/subnets/{ref}
    - selector: muster.v1.TokenService.GetToken
      get: /v1/tokens/{ref}
    - selector: muster.v1.TokenService.ListTokens
      get: /v1/tokens
    - selector: muster.v1.TokenService.CreateToken
      post: /v1/tokens
      body: "token"
    - selector: muster.v1.TokenService.RevokeToken
      delete: /v1/tokens/{ref}
    - selector: muster.v1.TokenService.RevokeMadeTokens
      post: /v1/tokens:revoke
      body: "*"
    - selector: muster.v1.TokenService.ResumeTokens
      post: /v1/tokens:resume
      body: "*"
    - selector: muster.v1.CredentialService.RotateToken
      post: /v1/tokens/{ref}:rotate
      body: "*"
    - selector: muster.v1.ConsoleService.CreateSignInLink
      post: /v1/console:signIn
      body: "*"
    - selector: muster.v1.SessionService.GetCaller
      get: /v1/caller
    - selector: muster.v1.SessionService.ListSessions
      get: /v1/sessions
    - selector: muster.v1.SessionService.RevokeSessions
      post: /v1/sessions:revoke
      body: "*"
    - selector: muster.v1.CredentialService.ListAuthorities
      get: /v1/authorities
    - selector: muster.v1.CredentialService.AddAuthority
      post: /v1/authorities:add
      body: "*"
    - selector: muster.v1.CredentialService.PromoteAuthority
      post: /v1/authorities:promote
      body: "*"
    - selector: muster.v1.CredentialService.DropAuthority
      post: /v1/authorities:drop
      body: "*"
