# An assistant behind `assent proxy http --name ehr --fhir`. What is not named here is refused.
systems:
  ehr: {trust_annotations: true}

actions:
  ehr.MedicationRequest.create:
    params:
      body: {type: object, open: true, fields: {status: string}}

rules:
  - id: read-the-chart
    action: [ehr.Patient.*, ehr.Observation.*, ehr.Condition.*, ehr.AllergyIntolerance.*, ehr.Medication*]
    when: risk.verb == "read"
    effect: allow
  # Each entry of a bundle is judged as well.
  - {id: plumbing, action: [ehr.system.capabilities, ehr.system.batch, ehr.system.transaction], effect: allow}
  - {id: record-observations, action: ehr.Observation.create, effect: allow}
  - {id: draft-prescriptions, action: ehr.MedicationRequest.create, when: params.body.status == "draft", effect: allow}
  - id: live-prescriptions
    action: ehr.MedicationRequest.create
    when: params.body.status != "draft"
    effect: escalate
    reason: A prescription needs a clinician.
  - {id: keep-records, action: "ehr.*delete", effect: deny, reason: An assistant deletes no records.}
