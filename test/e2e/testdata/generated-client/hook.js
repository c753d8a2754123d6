// A provisioning hook. The directory api is generated from the daemon's /openapi.json. That client sends only the
// headers and parameters that the file describes. The hook takes a URL and a token's file.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { ChangeServiceService as changes, InventoryServiceService as inventory, OpenAPI } from "./api";

OpenAPI.BASE = process.argv[2];
OpenAPI.TOKEN = readFileSync(process.argv[3], "utf8").trim();

const ref = "n1";
let expected = await inventory.inventoryServiceCreateInstance({
  instance: {
    name: ref, aliases: ["first"], zone: "fra-a", rack: "r12", rackUnit: 7, notes: "new",
    addresses: [{ address: "192.0.2.7" }], labels: { team: "db" }, taints: [{ key: "gpu", effect: "NoSchedule" }],
    hardware: { serial: "SERIAL1", macs: ["00:00:5e:00:53:01"] },
  },
});
const ifMatch = expected.etag;

// expectOnly reads the record, and checks that it differs from the last one in nothing but these fields.
async function expectOnly(changed) {
  const stored = await inventory.inventoryServiceGetInstance({ ref });
  const comparable = ({ etag, updateTime, impact, warnings, ...rest }) => rest;
  expected = { ...expected, ...changed };
  assert.deepEqual(comparable(stored), comparable(expected));
}

await inventory.inventoryServiceUpdateInstance({
  ref, instance: { rack: "r13", labels: { tier: "edge" } }, ifMatch, musterChangeId: "hook-1", musterReason: "another rack",
});
await expectOnly({ rack: "r13", labels: { team: "db", tier: "edge" } });
assert.match(JSON.stringify(await changes.changeServiceGetChange({ ref: "hook-1" })), /another rack/);

await assert.rejects(inventory.inventoryServiceUpdateInstance({ ref, instance: { rack: "r14" }, ifMatch }), { status: 409 });

await inventory.inventoryServicePutInstance({ ref, instance: { hardware: { serial: "SERIAL2" } } });
await expectOnly({ hardware: { ...expected.hardware, serial: "SERIAL2" } });

await inventory.inventoryServiceUpdateInstance({
  ref, instance: { labels: { only: "this" }, zone: "ignored" }, updateMask: "labels,notes",
});
await expectOnly({ labels: { only: "this" }, notes: "" });

const reported = await inventory.inventoryServiceReportPower({ ref, body: { state: "ON" } });
assert.equal(reported.power.state, "ON");
