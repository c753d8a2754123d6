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
    - selector: muster.v1.InventoryService.ImportInstances
      post: /v1/instances:import
      body: "*"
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
    - selector: muster.v1.BootProfileService.GetBootProfile
      get: /v1/bootProfiles/{ref}
    - selector: muster.v1.BootProfileService.ListBootProfiles
      get: /v1/bootProfiles
    - selector: muster.v1.BootProfileService.PutBootProfile
      put: /v1/bootProfiles/{ref}
      body: "profile"
    - selector: muster.v1.BootProfileService.DeleteBootProfile
      delete: /v1/bootProfiles/{ref}
    - selector: muster.v1.TokenService.GetToken
      get: /v1/tokens/{ref}
    - selector: muster.v1.TokenService.ListTokens
      get: /v1/tokens
    - selector: muster.v1.TokenService.CreateToken
      post: /v1/tokens
      body: "token"
    - selector: muster.v1.TokenService.RevokeToken
      delete: /v1/tokens/{ref}
