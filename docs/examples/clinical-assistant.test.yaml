tests:
  - {action: ehr.Patient.read, resource: /Patient/1, expect: {verdict: allow, rule: read-the-chart}}
  - {action: ehr.Patient.update, resource: /Patient/1, expect: deny}
  - {action: ehr.Claim.read, resource: /Claim/1, expect: deny}
  - {action: ehr.MedicationRequest.create, params: {body: {status: draft}}, expect: allow}
  - {action: ehr.MedicationRequest.create, params: {body: {status: active}}, expect: escalate}
  - {action: ehr.Observation.conditional-delete, expect: {verdict: deny, rule: keep-records}}
  - {action: ehr.Observation.create, expect: {verdict: allow, rule: record-observations}}
  - {action: ehr.system.transaction, expect: {verdict: allow, rule: plumbing}}
