from django.urls import path
from visits import views

urlpatterns = [path("visits/", views.visit)]
