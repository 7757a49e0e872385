from django.urls import path

from poolweb.pages import config_files, policy, policy_history, recipes

pool_pages = [
    path("policy/", policy.policy, name="policy"),
    path("policy/revisions/<int:number>/restore/", policy_history.restore, name="policy-restore"),
    path("policy/recipes/", recipes.recipes, name="recipes"),
    path("policy/recipes/<slug:name>/", recipes.recipe, name="recipe"),
    path("holds/", recipes.hold_others, name="hold-others"),
    path("holds/<int:number>/release/", recipes.release_others, name="release-others"),
    path("policy/import/", config_files.import_config, name="config-import"),
    path("policy/export/", config_files.export_config, name="config-export"),
]
