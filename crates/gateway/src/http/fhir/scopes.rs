//! A user's SMART scopes, in versions 1 and 2: the most that a policy can allow.

use assent_protocol::Json;

use super::interaction::Interaction;
use super::{ANY, is_id, text};
use crate::http::request::{Pairs, pairs};

const LETTERS: &str = "cruds";

/// The types that R4's shared search parameter `patient` is defined for, by the element that it reads. A server may
/// ignore that parameter on another type.
const PATIENT_ELEMENTS: [(&str, &str); 2] = [
    (
        "subject",
        "CarePlan CareTeam ClinicalImpression Composition Condition DeviceRequest DeviceUseStatement DiagnosticReport \
         DocumentManifest DocumentReference Encounter Flag Goal ImagingStudy List MedicationAdministration \
         MedicationDispense MedicationRequest MedicationStatement Observation Procedure RiskAssessment ServiceRequest",
    ),
    (
        "patient",
        "AllergyIntolerance Consent DetectedIssue EpisodeOfCare FamilyMemberHistory Immunization NutritionOrder \
         SupplyDelivery VisionPrescription",
    ),
];

pub struct Scopes {
    granted: Vec<Scope>,
    /// The one in context.
    pub patient: Option<String>,
}

struct Scope {
    is_for_patient: bool,
    kind: String,
    letters: String,
    /// As in `patient/Observation.rs?category=laboratory`.
    filter: Pairs,
}

impl Scopes {
    pub fn of(claims: &Json) -> Self {
        let written: Vec<_> = match claims.as_object().and_then(|claims| claims.get("scope").or(claims.get("scp"))) {
            Some(Json::String(scopes)) => scopes.split(' ').collect(),
            Some(Json::Array(scopes)) => scopes.iter().filter_map(Json::as_str).collect(),
            _ => Vec::new(),
        };
        let patient = text(claims, "patient").map(|id| id.strip_prefix("Patient/").unwrap_or(id));
        Self {
            granted: written.into_iter().filter_map(Scope::parse).collect(),
            patient: patient.filter(|id| is_id(id)).map(Into::into),
        }
    }

    /// The scope that is lacking, if one is.
    pub fn lack(&self, asked: &Interaction) -> Option<String> {
        let lacks = |kind: &str, letters: &str| {
            let has = |letter| self.on(kind, letter).any(|scope| !scope.is_for_patient && scope.filter.is_empty());
            (!letters.chars().all(has)).then(|| format!("user/{kind}.{letters}"))
        };
        let names_its_types = asked.name == "search-system" && asked.query.iter().any(|(name, _)| name == "_type");
        let own = match asked.letter {
            _ if asked.name == "capabilities" || names_its_types => None,
            _ if asked.poses && self.granted.iter().any(|scope| scope.is_for_patient) => lacks(ANY, LETTERS),
            // An operation can do anything to any type.
            None => lacks(ANY, LETTERS),
            Some(letter) if self.on(&asked.kind, letter).any(|scope| self.covers(scope, asked)) => None,
            Some(letter) => Some(format!("user/{}.{letter}", asked.kind)),
        };
        own.or_else(|| asked.reaches.iter().find_map(|kind| lacks(kind, "s")))
    }

    fn on(&self, kind: &str, letter: char) -> impl Iterator<Item = &Scope> {
        self.granted
            .iter()
            .filter(move |scope| (scope.kind == ANY || scope.kind == kind) && scope.letters.contains(letter))
    }

    fn covers(&self, scope: &Scope, asked: &Interaction) -> bool {
        // A search's parameters all have to hold, so more of them only narrow it.
        scope.filter.iter().all(|pair| asked.is_search() && asked.query.contains(pair))
            && (!scope.is_for_patient || self.patient.as_deref().is_some_and(|id| is_confined(asked, id)))
    }
}

impl Scope {
    fn parse(written: &str) -> Option<Self> {
        let (written, filter) = written.split_once('?').unwrap_or((written, ""));
        let (level, rest) =
            written.split_once('/').filter(|(level, _)| matches!(*level, "patient" | "user" | "system"))?;
        let (kind, letters) = rest.split_once('.')?;
        let letters = match letters {
            "read" => "rs",
            "write" => "cud",
            "*" => LETTERS,
            _ if LETTERS.chars().filter(|letter| letters.contains(*letter)).eq(letters.chars()) => letters,
            _ => return None,
        };
        let filter = pairs(filter).ok()?;
        Some(Self { is_for_patient: level == "patient", kind: kind.into(), letters: letters.into(), filter })
    }
}

/// Whether the request alone shows that it touches only this patient's records. The id of an Observation does not.
fn is_confined(asked: &Interaction, patient: &str) -> bool {
    let reference = format!("Patient/{patient}");
    let has = |name: &str, value: &str| asked.query.iter().any(|pair| (&*pair.0, &*pair.1) == (name, value));
    if let Some(compartment) = &asked.compartment {
        return compartment == "Patient" && asked.id.as_deref() == Some(patient);
    }
    if asked.kind == "Patient" {
        // A link can merge this patient with another.
        let links = asked.body.as_ref().is_some_and(|body| match body.as_object() {
            Some(resource) if asked.name == "update" => resource.keys().any(|key| key.eq_ignore_ascii_case("link")),
            _ => body.to_string().to_lowercase().contains("link"),
        });
        return !links && (asked.id.as_deref() == Some(patient) || asked.is_search() && has("_id", patient));
    }
    let Some((element, _)) = PATIENT_ELEMENTS.iter().find(|(_, kinds)| kinds.split(' ').any(|kind| kind == asked.kind))
    else {
        return false;
    };
    let selects = has("patient", patient) || has("patient", &reference) || has(element, &reference);
    let field = |path: &str| asked.body.as_ref().and_then(|body| text(body, path));
    let writes = field(&format!("{element}.reference")) == Some(&reference);
    match asked.name {
        "search-type" | "conditional-delete" => selects,
        "create" => writes,
        "conditional-create" => selects && writes,
        // If nothing matches, the server writes to the body's id.
        "conditional-update" => selects && writes && field("id").is_none(),
        _ => false,
    }
}
